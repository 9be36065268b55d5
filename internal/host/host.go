// Package host answers questions about the machine, and hides how systems differ.
package host
