recursion:
  - { through: sum_of, depth: 16 }
budgets:
  - { kernels: "*", min_occupancy: 4 }
  - { kernels: denoise, max_scratch: 256 }
