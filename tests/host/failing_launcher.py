"""Stands in for the launcher's Python. Its device numpy dies in the launch that FAILING_LAUNCH counts to."""

import os
import runpy
import sys

from f2wse.folder.errors import DeviceLost
from f2wse.host import devices


class Mortal(devices.NumpyDevice):
    def run(self):
        number = super().run()
        if self.log.launches == int(os.environ["FAILING_LAUNCH"]):
            raise DeviceLost("the test has pulled the plug")
        return number


devices.NumpyDevice = Mortal
del sys.argv[:-5]  # the launcher's module and its arguments are left
runpy.run_module(sys.argv[0], run_name="__main__")
