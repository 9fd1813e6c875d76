"""A seeded test of `kdlink cc` against the stock compiler.

The promise under test is that the launcher builds the program that the compiler would have built. Each seed runs the
same command lines with and without it. LLVM's tools read the results, and kdlink's own readers play no part.

| Module        | Its job                                                           |
| ------------- | ----------------------------------------------------------------- |
| `settings`    | Picks a seed's compiler, offload driver, mode and options         |
| `units`       | The source files, and their text                                  |
| `project`     | Makes a seed's files, and sorts them into libraries and a program |
| `commands`    | The command lines that build a project                            |
| `build`       | Runs those, and keeps all that can be seen of the result          |
| `device_code` | Reads the code objects in a host file                             |
| `compare`     | Names the differences between two builds                          |
| `sweep`       | The command line and the summary                                  |
"""
