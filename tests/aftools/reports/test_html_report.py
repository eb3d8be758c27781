import re

from aftools.reports.html_report import HtmlReport, new_figure

MARKUP = '<b title="x">&'


def test_all_text_is_escaped_and_nothing_is_fetched(tmp_path):
    report = HtmlReport(MARKUP, MARKUP)
    report.heading(MARKUP)
    report.text(MARKUP)
    report.verdict(MARKUP, passed=False)
    report.facts({MARKUP: MARKUP})
    report.table([MARKUP, "n"], [[MARKUP, 1.5], ["", None]], passed=[True])
    report.figure(new_figure(1, 1), MARKUP)
    report.write(tmp_path / "report.html")

    page = (tmp_path / "report.html").read_text()
    assert "<b " not in page
    assert page.count("&lt;b title=&#34;x&#34;&gt;&amp;") == 12
    assert re.findall(r'(?:src|href)="(\w+):', page) == ["data"]
    assert page.count('<tr class="passed">') == 1
