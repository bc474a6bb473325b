"""`python vulkan.py` lists Vulkan's devices as JSON. It is a process of its own, since a driver may crash."""

from __future__ import annotations

import ctypes
import json
from ctypes import byref, c_char, c_uint32, c_void_p

LOADER = "libvulkan.so.1"
_VERSION_1_2 = 1 << 22 | 2 << 12
_PROPERTIES, _DRIVER_PROPERTIES = 1000059001, 1000196000
_HEAD = (("kind", c_uint32), ("next", c_void_p))
#: VkPhysicalDeviceType's discrete GPU, integrated GPU and virtual GPU, the best first.
_GPUS = (2, 1, 3)


class _Application(ctypes.Structure):
    _fields_ = (*_HEAD, ("unused", c_uint32 * 7), ("api_version", c_uint32))


class _Instance(ctypes.Structure):
    _fields_ = (*_HEAD, ("flags", c_uint32), ("application", c_void_p), ("unused", c_void_p * 4))


class _Properties(ctypes.Structure):
    _fields_ = (
        *_HEAD,
        ("ids", c_uint32 * 4),
        ("type", c_uint32),
        ("name", c_char * 256),
        ("rest", c_char * 1024),
    )


class _Driver(ctypes.Structure):
    _fields_ = (*_HEAD, ("id", c_uint32), ("name", c_char * 256), ("info", c_char * 256), ("rest", c_uint32))


def _devices() -> list[dict[str, object]]:
    loader, instance, count = ctypes.CDLL(LOADER), c_void_p(), c_uint32(64)
    application, handles = _Application(api_version=_VERSION_1_2), (c_void_p * count.value)()
    request = _Instance(kind=1, application=ctypes.addressof(application))
    if loader.vkCreateInstance(byref(request), None, byref(instance)):
        return []
    if loader.vkEnumeratePhysicalDevices(instance, byref(count), handles):
        return []
    found = []
    for handle in handles[: count.value]:
        driver = _Driver(_DRIVER_PROPERTIES)
        device = _Properties(_PROPERTIES, ctypes.addressof(driver))
        loader.vkGetPhysicalDeviceProperties2(c_void_p(handle), byref(device))
        rank = _GPUS.index(device.type) if device.type in _GPUS else None
        found.append(
            {
                "name": device.name.decode(),
                "driver": (driver.name + b" " + driver.info).decode(),
                "rank": rank,
            }
        )
    return found


if __name__ == "__main__":
    print(json.dumps(_devices()))
