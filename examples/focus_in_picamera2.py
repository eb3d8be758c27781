"""Add continuous autofocus to a picamera2 program, and save one sharp picture.

Run it on a Raspberry Pi, or anywhere on Linux with --emulate.
"""

import sys

from afcore.io.pictures import write_picture
from afdrivers import open_picamera2
from aftools.boards.emulated import emulated_pi

host = emulated_pi() if "--emulate" in sys.argv else None

with open_picamera2(host=host) as (picam2, focus):
    # picamera2's BGR888 gives arrays in the order red, green, blue.
    picam2.configure(picam2.create_preview_configuration(main={"format": "BGR888"}))
    picam2.start()
    focus.set_window((0.4, 0.4, 0.2, 0.2))
    focus.trigger()
    if not focus.wait():
        sys.exit("no focus")
    write_picture("photo.jpg", picam2.capture_array())
    print(f"{focus.state} at {focus.lens_position:.1f} dioptres")
