package progress

// Lines is a log that takes only lines.
type Lines interface {
	Infof(format string, args ...any)
	Warnf(format string, args ...any)
}

// Reporter is the log to which long-running work reports its progress.
type Reporter interface {
	Lines
	Bar(label string, total int64) (add func(znodes int), end func())
	BarOf(label, unit string, total int64) (add func(things int), end func())
}

// To returns a Reporter for any log, or for none.
func To(log Lines) Reporter {
	switch log := log.(type) {
	case nil:
		return withoutBars{silent{}}
	case Reporter:
		return log
	}
	return withoutBars{log}
}

type withoutBars struct{ Lines }

func (withoutBars) Bar(string, int64) (func(int), func()) { return func(int) {}, func() {} }

func (w withoutBars) BarOf(label, _ string, total int64) (func(int), func()) {
	return w.Bar(label, total)
}

type silent struct{}

func (silent) Infof(string, ...any) {}

func (silent) Warnf(string, ...any) {}
