//go:build !failpoints

package protocol

// omission lets the simulator take a rule out. Only a build with the failpoints tag can do that.
type omission struct{}

func (omission) omits(Transition) bool { return false }
