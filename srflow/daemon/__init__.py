"""The daemon behind ``srflow watch``.

`finder` learns of files and `watch` queues them in the `journal`, which is the only queue.
`scheduler` hands them to threads that each make an `attempt`, and `service` runs it all.
"""
