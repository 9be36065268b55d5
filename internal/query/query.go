// Package query answers questions from records. A question is a typed request with a Run
// method that gives a typed result. It knows no terminal, flag or path, and package output prints it.
package query
