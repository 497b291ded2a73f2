"""Writes an invoice for an order as a Word document. It needs the standard library alone."""

import argparse
import csv
import sys
import zipfile
from decimal import ROUND_HALF_UP, Decimal
from html import escape
from pathlib import Path

RATES = Path(__file__).parent.parent / "assets/vat.csv"
TERMS = "Payable within 21 days to Lanternfish Ltd."
SCHEMAS = "http://schemas.openxmlformats.org"
CONTENT_TYPES = f"""<Types xmlns="{SCHEMAS}/package/2006/content-types">
<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>
<Override PartName="/word/document.xml"
 ContentType="application/vnd.openxmlformats-officedocument.wordprocessingml.document.main+xml"/></Types>"""
RELATIONSHIPS = f"""<Relationships xmlns="{SCHEMAS}/package/2006/relationships"><Relationship Id="rId1"
 Type="{SCHEMAS}/officeDocument/2006/relationships/officeDocument" Target="word/document.xml"/></Relationships>"""


def read_rows(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def paragraph(text, style=""):
    return f"<w:p><w:r><w:rPr>{style}</w:rPr><w:t>{escape(text)}</w:t></w:r></w:p>"


def table(rows):
    cells = ("".join(f"<w:tc>{paragraph(cell)}</w:tc>" for cell in row) for row in rows)
    grid = '<w:gridCol w:w="2200"/>' * len(rows[0])
    return f"<w:tbl><w:tblPr/><w:tblGrid>{grid}</w:tblGrid>{''.join(f'<w:tr>{row}</w:tr>' for row in cells)}</w:tbl>"


def write_document(path, parts):
    body = f'<w:document xmlns:w="{SCHEMAS}/wordprocessingml/2006/main"><w:body>{"".join(parts)}</w:body></w:document>'
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as document:
        document.writestr("[Content_Types].xml", CONTENT_TYPES)
        document.writestr("_rels/.rels", RELATIONSHIPS)
        document.writestr("word/document.xml", body)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("order", type=Path)
    parser.add_argument("--customer", required=True)
    parser.add_argument("--country", required=True, type=str.upper)
    parser.add_argument("--output", default="invoice.docx")
    options = parser.parse_args()

    rates = {row["country"]: Decimal(row["percent"]) for row in read_rows(RATES)}
    if options.country not in rates:
        sys.exit(f"no VAT rate for {options.country} in assets/vat.csv")
    rows, net = [("Item", "Quantity", "Price", "Amount")], Decimal(0)
    for line in read_rows(options.order):
        price = Decimal(line["price"])
        amount = price * Decimal(line["quantity"])
        rows.append((line["item"], line["quantity"], f"{price:,.2f}", f"{amount:,.2f}"))
        net += amount
    rate = rates[options.country]
    vat = (net * rate / 100).quantize(Decimal("0.01"), ROUND_HALF_UP)
    rows += [("Net", "", "", f"{net:,.2f}"), (f"VAT at {rate}%", "", "", f"{vat:,.2f}")]
    total = f"Total due: EUR {net + vat:,.2f}"
    heading = [paragraph("Invoice", '<w:b/><w:sz w:val="40"/>'), paragraph(f"To: {options.customer}")]
    write_document(options.output, [*heading, table(rows), paragraph(total, "<w:b/>"), paragraph(TERMS)])
    print(f"Wrote {options.output}. {total}")


if __name__ == "__main__":
    main()
