"""`cupy.cuda`: the device, memory, pools, streams and the runtime API."""
