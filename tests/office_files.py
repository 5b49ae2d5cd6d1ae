"""One text as each kind of file."""

import io
import textwrap
from email.message import EmailMessage
from html import escape

import docx
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject


def saved(write):
    write(data := io.BytesIO())
    return data.getvalue()


def wrapped(text, width=60):
    return "\n".join(textwrap.fill(line, width, break_on_hyphens=False) for line in text.split("\n"))


def as_word(text):
    document = docx.Document()
    for paragraph in text.split("\n\n"):
        document.add_paragraph(paragraph)
    return saved(document.save)


def as_html(text):
    paragraphs = (wrapped(escape(each).replace("\n", "<br>"), 40) for each in text.split("\n\n"))
    return f"<!doctype html><title>A page</title><p>{'<p>'.join(paragraphs)}".encode()


def pdf_writer(pages):
    """Each page is a list of lines. An empty one is a small gap, as a word processor leaves."""
    writer, names = PdfWriter(), {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font = DictionaryObject(
        {NameObject(k): NameObject(v) for k, v in (names | {"/Encoding": "/WinAnsiEncoding"}).items()}
    )
    for lines in pages:
        page, stream, height, commands = writer.add_blank_page(595, 842), DecodedStreamObject(), 780, []
        for line in lines:
            commands += [f"BT /F 11 Tf 60 {height} Td <{line.encode('cp1252').hex()}> Tj ET"] * bool(line)
            height -= 14 if line else 8
        stream.set_data("\n".join(commands).encode())
        page.replace_contents(stream)
        fonts = DictionaryObject({NameObject("/F"): font})
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
    return writer


def as_pdf(text, lines_a_page=45):
    lines = wrapped(text, 70).split("\n")
    return saved(pdf_writer(lines[n : n + lines_a_page] for n in range(0, len(lines), lines_a_page)).write)


def mail(text, date="Tue, 16 May 2023 23:42:00 -0700", sender="Helen Marsh <helen@corby.example>", **options):
    message = EmailMessage()
    message["From"], message["Date"] = sender, date
    message.set_content(text, **options)
    return message
