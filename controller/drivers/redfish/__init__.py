"""DMTF Redfish, over aiohttp: the client libraries block, and a hung BMC must hold no thread."""
