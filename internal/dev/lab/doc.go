// Package lab builds set-ups for the tests and the benchmarks: processes, network
// namespaces, guests, and the links that a demo.Rig can use in them.
package lab
