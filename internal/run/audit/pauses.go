package audit

import "time"

// Pause is a time for which a job had its queue stopped. To is zero if the journal shows no end.
type Pause struct{ From, To time.Time }

// Pauses gathers those of a journal.
type Pauses struct {
	all []Pause
	// open holds, by job, the place of the pause that has not ended.
	open map[int]int
}

// Add takes the next line of the journal in.
func (p *Pauses) Add(e Entry) {
	at, isOpen := p.open[e.Job]
	switch {
	// A run that takes over from another machine's begins with the end of the pause.
	case e.Event == StepStarted && !isOpen && (e.Step == "drain" || endsPause(e.Step)):
		if p.open == nil {
			p.open = map[int]int{}
		}
		p.open[e.Job], p.all = len(p.all), append(p.all, Pause{From: e.Time})
	case e.Event == StepEnded && isOpen && endsPause(e.Step) && e.Result == OK:
		p.all[at].To = e.Time
		delete(p.open, e.Job)
	}
}

func endsPause(step string) bool { return step == "swap" || step == "resume" }

// All returns them in the order in which they began.
func (p *Pauses) All() []Pause { return p.all }
