"""CSV and savetxt's text, as spreadsheets and libraries save them, and .npz."""

import io
import zipfile

import numpy as np
import pytest
from support.files import CURL, IDENTITY, array_of, body_of, post_form, read, refusal

CSV = {"Content-Type": "text/csv; charset=utf-8"}
MATRIX = [[1.5, -2, 300], [0.25, 5, 6]]


def savetxt(array, **options):
    np.savetxt(file := io.BytesIO(), array, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        b"1.5,-2,300\n0.25,5,6",
        b"\xef\xbb\xbf1.5,-2,300\r\n0.25,5,6\r\n",
        b"1.5, -2, 3E+02\r+.25,\t5.,\t006\r",
        b"\n\n1.5,-2,300\n  \n,,\n0.25,5,6\n\n",
        b'time,"mass, in kg","two\nlines"\n1.5,-2,300\n0.25,5,6\n',
        b'"1.5","-2","300"\n"0.25","5","6"\n',
        b"1.5,-2,300,\n0.25,5,6,\n",
        b"L\xe4nge;b;c\r\n1,5;-2;300\r\n0,25;5;6\r\n;;\r\n",
        b"sep=;\n1,500;-2;300\n0,250;5;6\n",
        b'"1,5",-2,300\n"0,25",5,6\n',
        "a\tb\tc\r\n1,5\t-2\t300\r\n0,25\t5\t6\r\n".encode("utf-16"),
        b",0,1,2\n0,1.5,-2.0,300.0\n1,0.25,5.0,6.0\n",
        b'"","V1","V2","V3"\n"one",1.5,-2,300\n"two",0.25,5,6\n',
        b'"V1" "V2" "V3"\n"1" 1.5 -2 300\n"2" 0.25 5 6\n',
        b"NA,EU,Asia\n1.5,-2,300\n0.25,5,6\n",
        b"   1.5   -2  3.0D2\n  0.25    5      6  \n",
        savetxt(MATRIX),
        savetxt(MATRIX, header="x, y; z!\nmore", footer="end", fmt="%8.2f"),
        savetxt(MATRIX, delimiter="\t", header="x y z", comments=""),
        savetxt(MATRIX, delimiter=",", header="x,y,z"),
    ],
)
def test_each_form_gives_the_clean_matrix(daemon, text):
    assert read(daemon, text, headers=CSV).tolist() == MATRIX


@pytest.mark.parametrize("text", [b"0,1,2", b"0\n1\n2\n", b"Length, mm\n0\n1\n2", b"0;1;2\n"])
def test_one_row_or_column_is_a_vector(daemon, text):
    assert read(daemon, text, headers=CSV).tolist() == [0, 1, 2]


def test_its_numbers_are_read_as_jsons_are(daemon):
    special = read(daemon, b"nan,inf,-Inf\n" + b"inf,inf,inf\n" * 99, headers=CSV)
    np.testing.assert_array_equal(special[0], np.float32([np.nan, np.inf, -np.inf]))
    assert special.dtype == np.float32
    assert read(daemon, b"1700000001\n1", headers=CSV).tolist() == [1700000001, 1]
    values = np.random.default_rng(1).normal(size=(300, 200))
    assert (read(daemon, savetxt(values), "dtype=float64", CSV) == values).all()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"1,2,3\n4,5\n", "line 2, has 2 columns"),
        (b"1,2\n3\n", "decimal commas"),
        (b"1,2,3\n4,,6\n", "line 2, has an empty cell in column 2"),
        (b"1,2,3\n4,5,\n", "empty cell in column 3"),
        (b"a,b,c\n1,2,\n4,5,\n", "empty cell in column 3"),
        (b",2,3\n4,5,6\n", "empty cell in column 1"),
        (b"1,2\n3,NA\n", '"NA" in column 2'),
        (b"1,2\n#N/A,4\n", '"#N/A" in column 1'),
        (b"NA,NA\n3,4\n", "write nan"),
        (b"#N/A\n3\n4\n", "write nan"),
        (b'v\n1\n""\n3\n', "line 3, has an empty cell"),
        (b"name,2020\n3,4\n", "a header is"),
        (b"1,x\n3,4\n", '"x" in column 2'),
        (b"a,b\nc,d\n1,2\n", '"c" in column 1'),
        (b"1.234,5;2.000,0\n1;2\n", "thousands"),
        (b'"1,234",5\n"6,789",1\n', "thousands"),
        (b"1,5;2.5\n", "both decimal points and commas"),
        (b"1,5 2,5\n", "decimal commas"),
        (b"height\n1,5\n2,25\n", "decimal commas"),
        (b"1,05\n2,50\n", "decimal commas"),
        (b"a,b\n", "no numbers"),
        (b'1,2\n"3,4\n' + b"5,6\n" * 9999, "never closed"),
        ("1,2".encode("utf-16-le"), "UTF-16"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_ambiguous_or_wrong_names_its_cause(daemon, text, cause):
    assert cause in refusal(daemon.post(IDENTITY, text, CSV), 400)


def test_text_needs_a_type_or_a_file_name(daemon):
    text = savetxt(MATRIX)
    assert "text/csv" in refusal(daemon.post(IDENTITY, text, CURL), 400)
    assert ".csv" in refusal(post_form(daemon, IDENTITY, input=("x.dat", text)), 400)
    for name in "x.csv", "X.TSV", "x.txt":
        assert array_of(post_form(daemon, IDENTITY, input=(name, text))).tolist() == MATRIX
    parts = {
        "input": ("x.txt", b"[1, 2, 3]\n"),
        "weight": ("w.txt", b"2"),
        "stride": ("s.txt", b"2"),
    }
    assert array_of(post_form(daemon, "/v1/ops/conv1d", **parts)).tolist() == [2, 6]


def test_csv_is_answered_as_csv(daemon):
    reply = daemon.post("/v1/ops/relu", b"a;b\n1,5;-2\nnan;1e-30\n", CSV)
    assert (reply.headers["Content-Type"], reply.body) == ("text/csv", b"1.5,0\nnan,1e-30\n")
    for dtype in np.float32, np.float64:
        values = -np.random.default_rng(2).lognormal(-20, 9, 70001).astype(dtype)
        text = body_of(daemon.post(f"{IDENTITY}&dtype={values.dtype}", savetxt(values), CSV))
        assert (
            text.count(b"\n") == len(values)
            and (np.loadtxt(io.BytesIO(text), dtype) == values).all()
        )
    cube = {"inputs": {"input": [[[1]], [[2]]]}}
    assert "[2,1,1]" in refusal(daemon.post("/v1/ops/relu?format=csv", cube), 406)


def npz(*unnamed, save=np.savez, **arrays):
    save(file := io.BytesIO(), *unnamed, **arrays)
    return file.getvalue()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_holds_all_of_a_jobs_tensors(daemon, save):
    x = np.asfortranarray(np.arange(12.0).reshape(3, 4))
    reply = daemon.post("/v1/ops/conv2d", npz(input=x, weight=[[2]], save=save), CURL)
    assert reply.headers["Content-Type"] == "application/x-npz"
    assert array_of(reply)["output"].tolist() == (2 * x).tolist()
    parts = {"any": ("a.npz", npz(input=x, save=save)), "weight": ("w.npz", npz([[3]]))}
    assert array_of(post_form(daemon, "/v1/ops/conv2d", **parts)).tolist() == (3 * x).tolist()
    pooled = array_of(daemon.post("/v1/ops/max_pool1d?kernel_size=4&return_indices=1", npz(x)))
    assert pooled["output"].tolist() == [[3], [7], [11]] and pooled["indices"].tolist() == [[3]] * 3


def test_other_archives_are_refused(daemon):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("model/data.pkl", b"\x80\x02")
    assert ".pt" in refusal(daemon.post(IDENTITY, file.getvalue(), CURL), 400)
    assert "pickled" in refusal(daemon.post(IDENTITY, npz(input=[None]), CURL), 422)
