package simulator

import "slices"

// Shrink takes events, faults and features out of a history for as long as it still breaks something.
func (h *History) Shrink(guards Guards) {
	for shrunk := true; shrunk; {
		shrunk = false
		for i := 0; i < len(h.Events); i++ {
			if without(h, guards, &h.Events, i) {
				shrunk, i = true, i-1
			} else if c := h.Events[i].Command; c != nil {
				shrunk = h.shrinkCommand(guards, c) || shrunk
			}
		}
		shrunk = unset(h, guards, &h.Setup.Change) || shrunk
		for _, feature := range h.Setup.features() {
			shrunk = unset(h, guards, feature.on) || shrunk
		}
	}
}

func (h *History) shrinkCommand(guards Guards, c *Command) (shrunk bool) {
	for i := 0; i < len(c.Faults); i++ {
		if without(h, guards, &c.Faults, i) {
			shrunk, i = true, i-1
		} else if other := c.Faults[i].Other; other != nil {
			shrunk = h.shrinkCommand(guards, other) || shrunk
		}
	}
	for _, feature := range c.features() {
		shrunk = unset(h, guards, feature.on) || shrunk
	}
	return unset(h, guards, &c.Flags) || shrunk
}

// stillBreaks also tries a few other seeds, since a change shifts what the servers do when.
func (h *History) stillBreaks(guards Guards) bool { return h.Reseed(guards, 12) }

// Reseed tries seeds from the history's own on, and keeps the first with which it breaks something.
func (h *History) Reseed(guards Guards, tries uint64) bool {
	seed := h.Setup.Seed
	for try := range tries {
		h.Setup.Seed = seed + try
		if h.play(guards, NewTally(), nil, nil) != nil {
			return true
		}
	}
	h.Setup.Seed = seed
	return false
}

func without[T any](h *History, guards Guards, list *[]T, i int) bool {
	whole := *list
	*list = slices.Delete(slices.Clone(whole), i, i+1)
	if h.stillBreaks(guards) {
		return true
	}
	*list = whole
	return false
}

func unset[T comparable](h *History, guards Guards, field *T) bool {
	var zero T
	was := *field
	*field = zero
	if was != zero && h.stillBreaks(guards) {
		return true
	}
	*field = was
	return false
}
