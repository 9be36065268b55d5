package lab

import "os"

// isolatedMark is in the environment of a process that Isolate started.
const isolatedMark = "RINGTAP_ISOLATED"

// Isolated reports whether this process has a network namespace of its own.
func Isolated() bool { return os.Getenv(isolatedMark) != "" }
