import json

import numpy as np
import pytest

import fastmf
from fastmf.data.read.reading import read_pairs

CLEAN = "user,item,rating\n1,ab,3.5\n2,cd,4\n1,cd,0.5\n"
BODY = CLEAN.partition("\n")[2]
FORMS = {
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas, no header": BODY.replace(",", ";").replace(".", ","),
    "spaces": BODY.replace(",", " "),
    "aligned": CLEAN.replace(",", "   ").replace("\n", " \n "),
    "padded": CLEAN.replace(",", " , "),
    "colons": BODY.replace(",", "::"),
    "colons and a header": CLEAN.replace(",", "::"),
    "quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "padded quotes": CLEAN.replace("ab", ' "ab"'),
    "BOM": "\ufeff" + BODY,
    "BOM of a second file": BODY.replace("\n2", "\n\ufeff2"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "other names": "a,b,c\n" + BODY,
    "title": "Ratings of spring, 2024\n\n" + CLEAN,
    "title from a spreadsheet": "My ratings,,\n,,\na,b,c\n" + BODY,
    "comments": "# from a survey\n# 3 rows\n" + BODY,
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "row numbers": ",u,i,r\n" + "".join(f"{n},{row}\n" for n, row in enumerate(BODY.split())),
    "R's row numbers": 'user item rating\n"1" 1 ab 3.5\n"2" 2 cd 4\n"3" 1 cd 0.5\n',
    "notes": CLEAN.replace("\n", ',"a,\n""b"""\n'),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_files_entries(form, write, entries):
    assert entries(fastmf.read(write(FORMS[form]))) == [(1, "ab", 3.5), (2, "cd", 4), (1, "cd", 0.5)]


@pytest.mark.parametrize(
    "ids",
    [
        ["007", "7"],
        ["NA", "null"],
        ["1.0", "1.5"],
        ["1.0", "1.000"],
        ["9007199254740992.0", "1.0"],
        ["+1", "1"],
        ["-0", "0"],
        ["-1", str(2**63)],
        [str(2**64), "1"],
        [2**53 + 1, 2**53],
        [-(2**63), 2**63 - 1],
        [2**64 - 1, 0],
        ["é", "日本"],
    ],
)
def test_ids_come_back_exactly_as_written(ids, write, entries):
    data = fastmf.read(write("user,item\n" + "".join(f"{one},1\n" for one in ids)))
    assert [row[0] for row in entries(data)] == ids


@pytest.mark.parametrize("written", ["{}.0;7;4\n", "{},0;7;4\n"])
def test_ids_written_as_floats_are_the_integers(written, write, entries, small_pieces, tmp_path):
    path = write("".join(map(written.format, range(-5, 2000))) + "2000;7;4\n")
    clean = fastmf.read([(user, 7, 4) for user in range(-5, 2001)])
    for data in (
        fastmf.read(path),
        fastmf.read(path, like=clean),
        fastmf.prepare(path, tmp_path / "s").load(),
    ):
        assert entries(data) == entries(clean)
    assert fastmf.read(write("1.0,7\n"), like=fastmf.read([("a", 7)])).user_ids.tolist() == ["1.0"]


def test_an_id_written_both_as_a_float_and_as_an_integer_is_refused(write):
    files = write("user,item\n33,1\n", "a.csv"), write("user,item\n33.0,1\n", "b.csv")
    with pytest.raises(ValueError, match=r"user ids '33' and '33\.0' both occur"):
        fastmf.read(files)
    assert fastmf.read({"user": ["33.0", "34.0"], "item": [1, 1]}).user_ids.tolist() == ["33.0", "34.0"]


def test_a_text_id_after_many_numeric_ones_makes_all_text(write, entries, small_pieces):
    users = [*map(str, range(2000)), "x", *map(str, range(2000))]
    data = fastmf.read(write("".join(f"{user},1,5\n" for user in users)))
    assert entries(data) == [(user, 1, 5) for user in users]


@pytest.mark.parametrize(("delimiter", "end"), [(",", "\n"), ("::", "\r\n"), (" ", "\n"), ("\t", "\r")])
def test_bare_numbers_are_read_as_python_reads_them(delimiter, end, write, entries, small_pieces):
    rng = np.random.default_rng(0)
    rows = [(int(rng.integers(10**18)), n, round(rng.normal(0, 50), n // 200), n) for n in range(3400)]
    lines = ["user x item rating time", *(f"{u} é {i} {r} {t}" for u, i, r, t in rows), ""]
    assert entries(fastmf.read(write(end.join(lines).replace(" ", delimiter)))) == rows


def test_quoted_line_breaks_and_stray_quotes_cross_blocks(write, small_pieces):
    for cell, item in (('"a\n\nb"', "a\n\nb"), ('12" vinyl', '12" vinyl')):
        data = fastmf.read(write("user,item\n" + f"1,{cell}\n" * 3001))
        assert (len(data), data.item_ids.tolist()) == (3001, [item])


def test_an_empty_rating_is_skipped_and_counted(write, entries):
    data = fastmf.read(write("1,a,\n2,b,0\n3,c,NA\n"))
    assert (entries(data), data.skipped) == ([(2, "b", 0)], 2)


@pytest.mark.parametrize("rows_before", [1, 3000])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (b"1, ,3", "the item id is empty"),
        (b"1,2,good", "'good' is not a number"),
        (b"1,2,inf", "the value inf is not finite"),
        (b"1,2", "expected 3 fields, found 2"),
        (b"1,2,3,5", "expected 3 fields, found 4"),
        (b"\x81,2,3", "the encoding is not UTF-8"),
        (b"caf\xe9,2", "expected 3 fields"),
        (b'1,2,"3', "a quote is not closed"),
    ],
)
def test_a_bad_row_names_its_line_and_the_cause(row, cause, rows_before, write, small_pieces):
    path = write(
        b"A title\nuser,item,rating\n" + b"1,2,3\n" * rows_before + b"\n" + row + b"\n4,5,1\n4,6,1\n"
    )
    with pytest.raises(ValueError, match=f"ratings.csv, line {rows_before + 4}: {cause}"):
        fastmf.read(path)


@pytest.mark.parametrize("first", ["ann", "ann,x", "1,2", "ann,,3", "Ann Lee,x", "1 2 3"])
def test_a_short_first_row_is_not_taken_for_a_title(first, write):
    with pytest.raises(ValueError, match="line 1"):
        fastmf.read(write(first + "\n" + "bo,y,3\n" * 5))


def test_a_first_row_of_text_ids_is_data_unless_its_names_are_used(write):
    path = write("who,what\nann,up\n")
    assert (len(fastmf.read(path)), len(fastmf.read(path, user="who"))) == (2, 1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("user,item\n", "no entries"),
        (CLEAN.encode("utf-16-le"), "not UTF-8"),
        ("a\nb\n", "no item"),
    ],
)
def test_a_file_without_entries_is_refused(content, cause, write):
    with pytest.raises(ValueError, match=cause):
        fastmf.read(write(content))


@pytest.mark.parametrize("third", ["881250949", "881250949000", "2024-01-31"])
def test_timestamps_are_not_guessed_to_be_ratings(third, write):
    path = write(f"1,2,{third}\n")
    assert fastmf.read(path).columns == {"user": "column0", "item": "column1", "time": "column2"}
    assert fastmf.read(path).is_implicit


def test_a_fourth_column_is_the_time_only_if_it_looks_it(write):
    assert fastmf.read(write("1\t2\t3\t881250949\n")).times.tolist() == [881250949]
    assert fastmf.read(write("1\t2\t3\t0.5\n")).times is None


@pytest.mark.parametrize("ids", [[2**63, "33.0"], ["33.0", 2**63]])
def test_the_type_of_ids_does_not_depend_on_their_order(ids, write):
    path = write("".join(f"{one},1\n" for one in ids))
    assert fastmf.read(path).user_ids.tolist() == [33, 2**63]


def test_a_row_that_is_empty_only_in_the_columns_read_is_not_blank(write):
    content = b"user,item,note\n1,2,caf\xe9\n,,\n3,4,\n"
    assert [ids.to_pylist() for ids in read_pairs(write(content))] == [[1, 3], [2, 4]]
    with pytest.raises(ValueError, match="line 5: the user id is empty"):
        read_pairs(write(content + b",,x\n"))


def test_an_open_quote_in_the_last_line_is_refused(write):
    with pytest.raises(ValueError, match="line 3: a quote is not closed"):
        fastmf.read(write('user,item\n1,a\n2,"b\n'))


def test_the_header_of_a_second_file_is_not_taken_for_an_entry(write):
    clicks = "user,item\nuser,2\n1,item\n"
    assert len(fastmf.read(write(clicks))) == 2
    with pytest.raises(ValueError, match="line 4: this row repeats the header"):
        fastmf.read(write(clicks * 2))


def plays(*names):
    return "".join(f"u{row}\tm{row % 7}\t{name}\t{row + 1}\n" for row, name in enumerate(names))


@pytest.mark.parametrize("rows_before", [3, 3000])
@pytest.mark.parametrize("odd", [['"lone', "a", "b", 'maxi 12"'], ['"odd" joe'], ['"lone']])
def test_stray_quotes_name_their_line_and_the_option(odd, rows_before, write, small_pieces):
    names = ["band"] * rows_before + odd + ["band"] * 3
    path = write(plays(*names))
    with pytest.raises(ValueError, match=f"line {rows_before + 1}: .*quotes=False"):
        fastmf.read(path, item=2, value=3)
    assert fastmf.read(path, item=2, value=3, quotes=False).to_arrow()["item"].to_pylist() == names


def test_odd_quotes_do_no_harm_in_an_unused_column_or_when_trusted(write):
    path = write(plays("a", '"odd" joe', "b"))
    assert len(fastmf.read(path, value=3)) == len(fastmf.read(path, item=2, value=3, quotes=True)) == 3


@pytest.mark.parametrize("odd", [4.5, "4.5", float("nan"), None])
def test_json_lines_are_read_whatever_their_other_fields_hold(odd, write, entries, small_pieces):
    rows = [{"reviewerID": "A", "asin": "007", "overall": 4, "unixReviewTime": n} for n in range(1500)]
    rows[1] |= {"style": {"size": 1}, "vote": 2, "text": 'a "b\nc'}
    rows[-1] |= {"style": [], "vote": "2", "overall": odd}
    data = fastmf.read(write("".join(json.dumps(row) + "\n" for row in rows)))
    last = [("A", "007", 4.5, 1499)] if odd in (4.5, "4.5") else []
    assert entries(data) == [("A", "007", 4, n) for n in range(1499)] + last


def test_json_keeps_long_integer_ids(write):
    assert fastmf.read(write(json.dumps({"user": 2**60 + 1, "item": 1}))).user_ids.tolist() == [2**60 + 1]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [('{"user": 1, "it', "not JSON Lines"), ('{"user": 1, "item": 2, "rating": "x"}', "'x' is not")],
)
def test_a_bad_line_of_json_is_named(bad, cause, write, small_pieces):
    with pytest.raises(ValueError, match=f"line 3002: .*{cause}"):
        fastmf.read(write('{"user": 1, "item": 2, "rating": 3}\n' * 3000 + f"\n{bad}\n"))
