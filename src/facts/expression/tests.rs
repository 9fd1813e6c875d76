//! Expressions against LLVM and against a plain recursive evaluator.
