"""Sends files to the daemon as curl does."""

import io
import wave

import numpy as np

# What curl --data-binary says of any file.
CURL = {"Content-Type": "application/x-www-form-urlencoded"}
IDENTITY = "/v1/ops/pad?pad=[]"


def post_form(daemon, path, method="POST", **parts):
    """Each part is its bytes, or a file name and its bytes."""
    body = b""
    for name, part in parts.items():
        file_name, content = part if isinstance(part, tuple) else (None, part)
        label = f'name="{name}"' + (f'; filename="{file_name}"' if file_name else "")
        head = f"--files-7d1\r\nContent-Disposition: form-data; {label}\r\n\r\n"
        body += head.encode() + content + b"\r\n"
    kind = {"Content-Type": "multipart/form-data; boundary=files-7d1"}
    return daemon.request(method, path, body + b"--files-7d1--\r\n", kind)


def body_of(reply):
    assert reply.status == 200, reply.body[:2000]
    return reply.body


def array_of(reply):
    return np.load(io.BytesIO(body_of(reply)))


def read(daemon, file, query="", headers=CURL):
    """The tensor that the daemon sees in a file."""
    return array_of(daemon.post(f"{IDENTITY}&format=npy&{query}", file, headers))


def refusal(reply, status):
    """The detail of a problem that has this status."""
    assert reply.status == status, reply.body[:2000]
    return reply.json()["detail"]


def wav(samples, rate=8000):
    """From [channels, samples] of int16."""
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((len(samples), 2, rate, 0, "NONE", ""))
        sound.writeframes(np.asarray(samples, "<i2").T.tobytes())
    return file.getvalue()


def unwav(file):
    """The inverse, with the rate."""
    with wave.open(io.BytesIO(file)) as sound:
        assert sound.getsampwidth() == 2
        samples = np.frombuffer(sound.readframes(sound.getnframes()), "<i2")
        return samples.reshape(-1, sound.getnchannels()).T, sound.getframerate()
