"""What everyday programs do, all of which must work in the sandbox."""

import asyncio
import os
import shutil
import socket
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor

assert list(ThreadPoolExecutor(4).map(abs, [-1, -2])) == [1, 2]
near, far = socket.socketpair()
near.send(b"x")
assert far.recv(1) == b"x"
asyncio.run(asyncio.sleep(0))

with tempfile.TemporaryDirectory() as folder:
    shutil.copy2("/bin/true", folder)
    subprocess.run([f"{folder}/true"], check=True)
    assert os.stat(f"{folder}/true").st_mtime == os.stat("/bin/true").st_mtime

SCRIPT = """
    mkdir a && echo 'echo ran' > a/run && chmod +x a/run && touch -d 2001-02-03 a/run && ln -s run a/link
    tar cf - a | gzip | (mkdir b && tar xzf - -C b) && mv b/a b/c && b/c/link &&
        date -r b/c/run +%F > /dev/stdout
    sleep 60 & kill $!; ls -l b > /dev/null; rm -r a b
"""
done = subprocess.run(["sh", "-ec", SCRIPT], capture_output=True, text=True)
assert (done.returncode, done.stdout, done.stderr) == (0, "ran\n2001-02-03\n", ""), done

with open("/proc/self/status") as status:
    assert "CapEff:\t0000000000000000" in status.read()
assert os.getuid() != 0 and os.environ["HOME"] == os.getcwd()
print("fine")
