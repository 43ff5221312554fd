"""The `demo` command: build, use, repair and remove a bastion of each strategy in a sandbox.

`runner` starts the sandbox and runs the `stages`. Each stage reads its result back from the
`servers` and checks it, so the demo is also an end-to-end test.
"""
