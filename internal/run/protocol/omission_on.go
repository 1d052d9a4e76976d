//go:build failpoints

package protocol

type omission struct{ omitted Transition }

func (o omission) omits(name Transition) bool { return name == o.omitted }

// Omit takes one rule out of a machine, so that the simulator can show what goes wrong without that rule.
func Omit(m Machine, name Transition) { m.(*machine).omitted = name }
