"""A browser tab of a phone's width, with Chromium's virtual authenticator for its passkeys."""

import os
from pathlib import Path

from playwright.sync_api import expect

AUTHENTICATOR = {
    "protocol": "ctap2",
    "transport": "internal",
    "hasResidentKey": True,
    "hasUserVerification": True,
    "isUserVerified": True,
}
expect.set_options(timeout=30_000)


class Phone:
    def __init__(self, browser):
        self.context = browser.new_context(
            viewport={"width": 390, "height": 844}, timezone_id="UTC"
        )
        self.tab, self.errors = self.context.new_page(), []
        self.tab.on("pageerror", lambda error: self.errors.append(error.message))
        self.tab.on("console", self._note_error)
        self._devtools = self.context.new_cdp_session(self.tab)
        self._devtools.send("WebAuthn.enable")
        self._devtools.send("WebAuthn.addVirtualAuthenticator", {"options": AUTHENTICATOR})

    def _note_error(self, message):
        """Chromium also logs each answer that is not a success, such as the sign-in page."""
        if message.type == "error" and "responded with a status of" not in message.text:
            self.errors.append(message.text)

    def press(self, name):
        self.tab.get_by_role("button", name=name, exact=True).click()

    def shows(self, selector, text):
        expect(self.tab.locator(selector)).to_contain_text(text)

    def tab_to(self, selector):
        for _ in range(60):
            self.tab.keyboard.press("Tab")
            if self.tab.evaluate("own => document.activeElement.matches(own)", selector):
                return
        raise AssertionError(f"The Tab key does not reach {selector}.")

    def enrol(self, link):
        """Returns the code and the command that the page shows."""
        self.tab.goto(link)
        self.press("Make a passkey")
        self.shows("#enrolled", "Your passkey is made")
        return self.tab.inner_text(".fingerprint"), self.tab.text_content("#command")

    def check_layout(self, name):
        """Set SCREENSHOTS to a folder to keep a picture of each page, light and dark."""
        assert self.tab.evaluate("document.documentElement.scrollWidth <= innerWidth"), name
        assert "contract-guard" not in self.tab.inner_text("main"), name
        for scheme in ("dark", "light") if os.environ.get("SCREENSHOTS") else ():
            self.tab.emulate_media(color_scheme=scheme)
            path = Path(os.environ["SCREENSHOTS"], f"{name}-{scheme}.png")
            self.tab.screenshot(path=path, full_page=True)
