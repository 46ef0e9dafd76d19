# Boot MicroPython's unix port like a board: mount the working directory as the root filesystem,
# then run each script in sys.argv that exists.

import os
import sys

import vfs

_filesystem = vfs.VfsPosix(os.getcwd())
vfs.umount("/")
vfs.mount(_filesystem, "/")
os.chdir("/")
sys.path[:] = ["", ".frozen", "/lib"]

for _script_name in sys.argv[1:]:
    if _script_name in os.listdir():
        with open(_script_name) as _file:
            exec(_file.read())
