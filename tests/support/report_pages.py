"""Parse report pages, and provide names that need escaping in HTML or CSV."""

from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

SPECIAL_CLASS_NAMES = ("<script>alert(1)</script>", "$5 or $10", "山鸢尾", "=1+1", "@a & b")
SPECIAL_COLUMN_NAMES = (r"</text><b>$\frac$ & $x_1$", "花瓣长度(厘米)")


class Page(HTMLParser):
    """An HTML page, with its element tree in `root`."""

    def __init__(self, html):
        super().__init__()
        self.html, self._builder = html, TreeBuilder()
        self.feed(html)
        self.root = self._builder.close()

    def handle_starttag(self, tag, attrs):
        self._builder.start(tag, dict(attrs))
        if tag in ("meta", "link", "br"):
            self._builder.end(tag)

    def handle_endtag(self, tag):
        self._builder.end(tag)

    def handle_data(self, data):
        self._builder.data(data)

    def find_section(self, name):
        return self.root.find(f".//section[@id='{name}']")


def get_text(element):
    return " ".join("".join(element.itertext()).split())


def get_cell_texts(table):
    """Return the text of each cell in `table`, by row."""
    return [[get_text(cell) for cell in row] for row in table.iter("tr")]


def get_plot_texts(element):
    """Return the text elements of each plot within `element`."""
    return [list(map(get_text, plot.iter("text"))) for plot in element.findall(".//figure/svg")]
