"""Take the README's picture: python docs/images/screenshot.py reports/NAME/index.html

On the left is the top of the page. On the right, dark and in Chinese, are the first finding and
the learning curves, with one seed chosen.
"""

import io
import shutil
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

SIZE = {"width": 820, "height": 1040}

EXCERPT = """() => {
    const article = document.querySelector("article[lang=zh]");
    const kept = [".finding", "[data-chart^=curves]"].map(part => article.querySelector(part));
    article.replaceChildren(...kept.filter(Boolean));
    scrollTo(0, 0);
}"""

with sync_playwright() as driver:
    browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
    halves = []
    for language, scheme in [("en", "light"), ("zh", "dark")]:
        page = browser.new_page(viewport=SIZE, device_scale_factor=1.25, color_scheme=scheme)
        page.goto(f"{Path(sys.argv[1]).resolve().as_uri()}#{language}")
        if language == "zh":
            page.locator("tr[data-seed]:visible").nth(3).click()
            page.evaluate(EXCERPT)
            page.add_style_tag(content=".finding { margin: 0; border: 0 }")
        halves.append(Image.open(io.BytesIO(page.screenshot())))

left, right = halves
picture = Image.new("RGB", (2 * left.width, left.height))
picture.paste(left)
picture.paste(right, (left.width, 0))
picture.save(Path(__file__).with_name("report.png"), optimize=True)
