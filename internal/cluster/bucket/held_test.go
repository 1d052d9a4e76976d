package bucket

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestHeldGivesBackWhatItTook(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var held Held
	var want, got []Object
	for range 1000 {
		key := fmt.Sprintf("in/é%d/\xff%d", random.IntN(3), random.IntN(1000))
		o := Object{
			Bucket: "b", Key: key[:random.IntN(len(key)+1)], Size: random.Int64(),
			Modified: time.Unix(random.Int64N(1<<32), 0),
		}
		held.Add(o)
		want = append(want, o)
	}
	if held.Each(func(o Object) { got = append(got, o) }); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got[:3], want[:3])
	}
}
