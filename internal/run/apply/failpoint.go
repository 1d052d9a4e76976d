//go:build !failpoints

package apply

// failpoint names a moment at which the fault tests stop the program. It does
// nothing unless the program is built with the failpoints tag.
func failpoint(string) {}
