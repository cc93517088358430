import asyncio
from uuid import uuid4

import pytest

from controller.drivers.base import CallRefused, PowerStatus
from controller.drivers.ipmi import Ipmi
from tests.support.bmcs import PASSWORD, USERNAME, IpmiSim, address_of, udp_listener


async def test_a_silent_bmc_or_a_wrong_password_fails_alone_and_says_so(processes, tmp_path):
    system = str(uuid4())
    bmc = IpmiSim(processes, tmp_path, system)
    with udp_listener() as silent:
        hung, wrong, right = await asyncio.gather(
            Ipmi(address_of(silent), USERNAME, PASSWORD, 60).read(),
            Ipmi(bmc.address, USERNAME, "hunter2", 60).power_on(),
            Ipmi(bmc.address, USERNAME, PASSWORD, 60).read(),
            return_exceptions=True,
        )
    assert right == PowerStatus(True, system)
    assert bmc.orders() == []
    for error, cause in ((hung, "no answer"), (wrong, "Incorrect password")):
        with pytest.raises(CallRefused, match=f"cannot log in to IPMI at .*: {cause}"):
            raise error
