import shutil

import pytest


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed; .ci/run shows how to get it")
