"""What the README and the manual show."""

import re
import shlex

from contract_guard.core.bundled import package_root


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (package_root() / page).read_text(), re.DOTALL)


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    own = (line.partition(" > ")[0] for line in lines if line.startswith("contract-guard "))
    return [shlex.split(line, comments=True)[1:] for line in own]
