package progress

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
)

func TestLogNeverWaitsForItsReaderAndKeepsTheLastLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		log := New(writer, Plain, 0)
		log.Infof("first")
		synctest.Wait()
		for n := range 2 * outboxLimit {
			log.Infof("line %d", n)
		}
		log.Fail(text.Plain("the end"))
		log.Flush(t.Context()) // gives up, or the test would deadlock

		var all []byte
		go func() { all, _ = io.ReadAll(reader) }()
		synctest.Wait()
		_ = writer.Close()
		synctest.Wait()
		if lines := strings.Count(string(all), "\n"); lines != outboxLimit+1 ||
			!strings.HasSuffix(string(all), "the end\n") {
			t.Fatalf("%d lines, which end in %q", lines, all[max(0, len(all)-40):])
		}
	})
}

func TestTerminalIsWaitedForUntilASignal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		defer func() { _ = reader.Close() }()
		log := New(writer, Terminal, 80)
		log.Fail(text.Plain("the end"))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		log.Flush(ctx)
		if ctx.Err() == nil {
			t.Fatal("the last line was given up while someone might yet press Ctrl-Q")
		}
	})
}
