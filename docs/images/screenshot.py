"""Take the README's picture: python docs/images/screenshot.py reports/NAME/index.html

It shows the top of the page, down to the first slope chart, with one seed chosen.
"""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

WIDTH = 880

with sync_playwright() as driver:
    browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": WIDTH, "height": 2400}, device_scale_factor=1.5)
    page.goto(Path(sys.argv[1]).resolve().as_uri() + "#en")
    page.locator("tr[data-seed]:visible").nth(3).click()
    box = page.locator(".finding:visible").first.bounding_box()
    clip = {"x": 0, "y": 0, "width": WIDTH, "height": box["y"] + box["height"] + 28}
    page.screenshot(path=Path(__file__).with_name("report.png"), clip=clip)
