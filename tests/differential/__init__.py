"""A seeded differential test of kdlink, against an oracle that shares nothing with it.

The promise under test is that a kernel which gets exit code 0 has all that it needs.

| Module          | Its job                                                            |
| --------------- | ------------------------------------------------------------------ |
| `gpus`          | What the test must know of each processor                          |
| `configuration` | Picks a seed's compiler, GPU and link options                      |
| `program`       | A program in several files, and its source text                    |
| `generator`     | Makes a seed's program                                             |
| `hip_generator` | Adds bounds, waves, header functions and more LDS for `kdlink cc`  |
| `edits`         | Changes a HIP program as a developer would between two links       |
| `build`         | Compiles it, links it with stock lld, and keeps what the tools say |
| `elf`           | Reads symbols, descriptors and notes                               |
| `facts`         | Reads each function's own figures and calls from the tools' output |
| `oracle`        | Works out what each kernel needs                                   |
| `judge`         | Runs kdlink, and holds its output against the oracle               |
| `hip`           | Builds a program as HIP, and sees what is compiled on the way      |
| `machine_code`  | Reads calls and LDS addresses from a finished code object          |
| `lds_layout`    | Finds the faults among the LDS addresses that one kernel reaches   |
| `stock`         | Compares a kernel with that of the compiler's own link             |
| `launcher`      | Runs `kdlink cc`, and holds its binary against all of those        |
| `sweep`         | The command line, the cache and the summary                        |
"""
