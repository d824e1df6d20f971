"""Running functions in warm workers.

A worker is a task of an ordinary job (`worker`). The client reaches it through a step in that task, so
both ends only ever dial out, and the cluster checks who they are. On the client, `calls` is the queue, a
`link` feeds one worker from it, and the `pool` keeps a link for each attempt that runs.
"""
