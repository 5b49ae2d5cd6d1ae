import random
import zipfile
from pathlib import Path

import docx
import pytest
from docx.oxml.parser import parse_xml
from office_files import as_html, as_pdf, as_word, mail, pdf_writer, saved, wrapped

from llm_etre import InputError
from llm_etre.corpora.extraction import extract
from llm_etre.corpora.sources import Source
from llm_etre.layout import line_starts

TEXT = (
    "Report of the visit\n\n"
    "On 6 February 2023 a pipe burst in the loft of Flat 4, and water flooded the kitchen of Zoë Kowal. "
    "She paid £340 for a dehumidifier & rang the office, but nobody answered.\n\n"
    "A plumber replaced the pipe three days later. The ceiling collapsed on 11 February, and it has not been "
    "repaired."
)


def parts(name, data):
    Path(name).write_bytes(bytes(data))
    return dict(extract(Path(name)))


def read(name, data):
    return parts(name, data)[""]


def lines(text):
    starts = line_starts(text)
    return [" ".join(text[a:b].split()) for a, b in zip(starts, [*starts[1:], None], strict=True)]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.docx", lambda: as_word(TEXT)),
        ("a.html", lambda: as_html(TEXT)),
        ("a.pdf", lambda: as_pdf(TEXT)),
        ("a.PDF", lambda: as_pdf(TEXT, 4)),
        ("a.eml", lambda: mail(wrapped(TEXT), cte="base64")),
        ("a.eml", lambda: mail(TEXT, charset="cp1252", cte="quoted-printable")),
        ("a.eml", lambda: mail(as_html(TEXT).decode(), subtype="html")),
    ],
)
def test_every_format_gives_the_same_lines(name, data):
    found = read(name, data())
    assert lines(found.text)[2 * name.endswith("eml") :] == lines(TEXT)
    assert not found.warnings


def test_word_reads_as_with_its_changes_accepted():
    document, space = (
        docx.Document(),
        'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"',
    )
    paragraph = document.add_paragraph("He left on ")._p
    for xml in (
        "<w:del {}><w:r><w:delText>3 May</w:delText></w:r></w:del>",
        "<w:moveFrom {}><w:r><w:t>at once</w:t></w:r></w:moveFrom>",
        "<w:ins {}><w:r><w:t>4 May</w:t></w:r></w:ins>",
        "<w:sdt {}><w:sdtContent><w:r><w:t> 2024.</w:t></w:r></w:sdtContent></w:sdt>",
    ):
        paragraph.append(parse_xml(xml.format(space)))
    cells = document.add_table(1, 2).rows[0].cells
    cells[0].text, cells[1].text = "5 May", "Returned"
    document.add_comment(document.add_paragraph("The end.").runs, "Is it?")
    document.sections[0].header.paragraphs[0].text = "Private"
    found = read("a.docx", saved(document.save))
    assert found.text == "He left on 4 May 2024.\n\n5 May | Returned\n\nThe end.\n\nPrivate"
    assert found.warnings == ["its comments are not read"]


def test_html_gives_what_a_browser_shows():
    page = (
        "<meta charset=windows-1252><style>p{}</style><script>fell()</script><nav>Home</nav><h1>Caf\xe9</h1>"
        "<p>It op<b>ened</b>\n &amp; shut.<span hidden>No.</span><!-- no --></p><pre>a\nb</pre>"
        "<table><tr><td>5 May<td>Sold</table>" + "<font>" * 3000 + "Deep.</body></html>After."
    )
    assert read("a.htm", page.encode("cp1252")).text.split("\n\n") == [
        *("Café", "It opened & shut.", "a\nb", "5 May | Sold", "Deep.After."),
    ]
    with pytest.raises(InputError, match=r"a\.html: line 1: not UTF-8"):
        read("a.html", b"<p>Caf\xe9")


def test_a_pdf_loses_its_running_heads_and_keeps_its_pages():
    pages = [
        ["Case 7", "", "The police inves-", "tigated the well-", "known firm, which", "", "Page 1 of 2"],
        ["Case 7", "", "they had investigated", "before, and which is", "well-known.", "", "Page 2 of 2"],
    ]
    first, second = read("a.pdf", saved(pdf_writer(pages).write)).text.split("\f")
    assert " ".join(first.split()) == "Case 7 The police investigated the well-known firm, which"
    assert " ".join(second.split()) == "they had investigated before, and which is well-known."


def test_a_scan_is_named():
    from PIL import Image

    scan = saved(lambda file: Image.new("L", (40, 40)).save(file, "PDF"))
    with pytest.raises(InputError, match=r"scan\.pdf: it has no text layer.*OCR"):
        read("scan.pdf", scan)
    (writer := pdf_writer([["It fell."]])).append("scan.pdf")
    assert "only a picture, on page 2" in read("a.pdf", saved(writer.write)).warnings[0]


def test_a_pdf_with_a_password_is_refused_and_one_that_only_forbids_edits_is_read():
    def locked(password):
        (writer := pdf_writer([["It fell."]])).encrypt(password, "owner", algorithm="AES-128")
        return saved(writer.write)

    assert read("a.pdf", locked("")).text == "It fell."
    with pytest.raises(InputError, match="has a password"):
        read("a.pdf", locked("secret"))


def test_a_mail_has_its_senders_day_and_its_attachments_are_documents():
    message = mail("See these.")
    message.add_alternative("<p>See these.</p>", subtype="html")
    message.add_attachment(as_pdf("It fell."), "application", "pdf", filename="../r.pdf")
    message.add_attachment(b"x", "image", "png", filename="photo.png")
    message.add_attachment(b"x", "application", "msword", filename="bad.docx")
    message.add_attachment("Café shut.", charset="cp1252", filename="note.txt")
    message.add_attachment(mail("I left yesterday.", "Mon, 1 May 2023 09:00:00 +0000"))
    found = parts("a.eml", message)
    assert (
        found[""].text
        == "From: Helen Marsh <helen@corby.example>\nDate: Tue, 16 May 2023 23:42\n\nSee these."
    )
    assert {name: (each.date, each.text.splitlines()[-1]) for name, each in found.items()} == {
        "": ("2023-05-16", "See these."),
        "/.._r.pdf": (None, "It fell."),
        "/note.txt": (None, "Café shut."),
        "/part-6.eml": ("2023-05-01", "I left yesterday."),
    }
    assert [warning.split(":")[0] for warning in found[""].warnings] == [
        *("skipped the attachment photo.png", "skipped the attachment bad.docx"),
    ]


def test_a_mail_with_no_date_or_no_headers_says_so():
    found = read("a.eml", b"From: a@b.example\nDate: soon\n\nIt fell.")
    assert (found.date, found.warnings) == (None, ["it has no readable Date header"])
    with pytest.raises(InputError, match="no From, Date, To or Subject"):
        read("a.eml", b"It fell.")


def test_too_much_is_refused_before_it_is_parsed():
    with zipfile.ZipFile("bomb.docx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("word/document.xml", b" " * 31_000_000)
    with pytest.raises(InputError, match="over 30 MB"):
        extract(Path("bomb.docx"))
    with pytest.raises(InputError, match="10,000 pages, and the limit is 2,000"):
        read("a.pdf", as_pdf("It fell.").replace(b"/Count 1\n", b"/Count 10000\n"))
    message = mail("Many.")
    for number in range(101):
        message.add_attachment("It fell.", filename=f"{number}.txt")
    found = parts("a.eml", message)
    assert len(found) == 101 and "100.txt: only 100 attachments" in found[""].warnings[0]


@pytest.mark.parametrize(("name", "make"), [("a.docx", as_word), ("a.pdf", as_pdf), ("a.eml", mail)])
def test_a_damaged_file_is_read_or_named(name, make):
    rng, whole, refused = random.Random(0), bytes(make(TEXT)), 0
    for size in (0, 4, *(rng.randrange(len(whole)) for _ in range(20))):
        try:
            assert read(
                name, whole[:size] + whole[size + rng.choice((9, 10**6) if size > 4 else (10**6,)) :]
            ).text
        except InputError as error:
            refused += 1
            assert str(error).startswith(f"{name}: it ")
    assert refused >= 2


def test_a_running_head_goes_also_from_the_page_whose_number_it_holds():
    pages = [["Hearing of 3 May 2020", "", words] for words in ("The pump", "had already", "failed.")]
    text = read("a.pdf", saved(pdf_writer(pages).write)).text
    assert " ".join(text.split()) == "Hearing of 3 May 2020 The pump had already failed."


@pytest.mark.parametrize("foot", ["1", "Page 1", "Page 1 of 1", "- 1 -", "1/1"])
def test_a_lone_page_loses_its_number(foot):
    assert read("a.pdf", saved(pdf_writer([["It fell.", "", foot]]).write)).text == "It fell."


@pytest.mark.parametrize("encoding", ["quoted-printable", "base64"])
def test_a_mail_is_decoded_though_spaces_end_its_lines(encoding):
    data = bytes(mail("We paid £40.", cte=encoding)).replace(b"\n", b" \n").replace(b"\n \n", b"\n\n")
    assert read("a.eml", data).text.endswith("We paid £40.")


def test_a_log_loses_its_colours():
    Path("a.log").write_text("\x1b[1;32m09:15\x1b[0m Job failed.\x1b[K")
    assert [record.row["text"] for record in Source("a.log")] == ["09:15 Job failed."]


def test_an_html_mail_marks_what_it_quotes():
    html = "Yes.<blockquote>Why?<br>Say.<blockquote><p>It fell.</blockquote></blockquote>I left."
    body = read("a.eml", mail(html, subtype="html")).text.split("\n\n", 1)[1]
    assert body == "Yes.\n\n> Why?\n> Say.\n\n> > It fell.\n\nI left."
