//! Finds the code objects in a file and puts changed ones back.
