"""The daemon behind ``srflow watch``.

`finder` learns of files and `watch` queues them in the `journal`, which is the only queue.
`scheduler` hands them to each `worker`, which makes an `attempt` at each and commits quick ones
as a `group`. `service` runs it all.
"""
