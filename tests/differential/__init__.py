"""A seeded differential test of kdlink, against an oracle that shares nothing with it.

The promise under test is that a kernel which gets exit code 0 and no warning has all that it needs.

| Module          | Its job                                                            |
| --------------- | ------------------------------------------------------------------ |
| `gpus`          | What the test must know of each processor                          |
| `configuration` | Picks a seed's compiler, GPU and link options                      |
| `program`       | A program in several files, and its source text                    |
| `generator`     | Makes a seed's program                                             |
| `build`         | Compiles it, links it with stock lld, and keeps what the tools say |
| `elf`           | Reads symbols, descriptors and notes                               |
| `facts`         | Reads each function's own figures and calls from the tools' output |
| `oracle`        | Works out what each kernel needs                                   |
| `judge`         | Runs kdlink, and holds its output against the oracle               |
| `hip`           | Builds a program as HIP, and sees what is compiled on the way      |
| `launcher`      | Holds the binary of `kdlink cc` against the oracle                 |
| `sweep`         | The command line, the cache and the summary                        |
"""
