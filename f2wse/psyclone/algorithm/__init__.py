"""Port time for LFRic's algorithms: has PSyclone write their PSy layers, and adds the calls to the device."""
