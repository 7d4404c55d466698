"""The report as a file. `browser/` looks at the page."""

import json
import re

HOSTILE = "</script><img src=x onerror=alert(1)><!--"


def test_the_report_is_one_file_even_of_an_altered_ledger(desk):
    desk.sql(f"update decision_traces set reason = '{HOSTILE}'")
    desk.sql("delete from contract_guard_state where asset_id like '%.orders'")
    result = desk.cli("report", "--limit=2", "--format=json")
    path = desk.path / "contract_guard_report.html"
    assert (result.exit_code, json.loads(result.stdout)) == (0, {"file": str(path), "decisions": 2})
    assert "does not verify" in result.stderr
    page = path.read_text()
    assert "default-src 'none'" in page
    assert (page.count("</script>"), page.count("<img"), page.count("<!--")) == (2, 0, 0)
    data = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])
    assert HOSTILE in data["values"]
    assert [(data["total"],)] == desk.sql("select count(*) from decision_traces")
    assert (len(data["decisions"]), data["assets"], len(data["problems"])) == (2, [], 1)
    refused = desk.cli("report", "--output=absent/report.html")
    assert (refused.exit_code, "There is no folder" in refused.stderr) == (2, True)
