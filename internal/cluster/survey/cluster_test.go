package survey

import (
	"errors"
	"fmt"
	"testing"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/keeper"
)

func TestRequireNamesTheFlagOfWhatIsMissing(t *testing.T) {
	const (
		noKeeper  = "no Keeper was given; add --keeper [NAME=]HOST:PORT for each ensemble, or --server-config FILE"
		noReplica = "no replica was given; add --clickhouse DSN for each, as in clickhouse://default@localhost:9000"
	)
	keepers, replicas := map[string]*keeper.Client{"default": nil}, []*clickhouse.Replica{{}}
	for name, c := range map[string]struct {
		cluster *Cluster
		need    Need
		want    string
	}{
		"no Keeper":       {&Cluster{}, NeedBoth, noKeeper},
		"no replica":      {&Cluster{Keepers: keepers}, NeedBoth, noReplica},
		"Keeper suffices": {&Cluster{Keepers: keepers}, NeedKeeper, ""},
		"replicas do":     {&Cluster{Replicas: replicas}, NeedReplicas, ""},
	} {
		got := ""
		err := c.cluster.Require(t.Context(), c.need)
		if err != nil {
			got = err.Error()
		}
		if got != c.want || errors.Is(err, fault.ErrBadInput) != (c.want != "") {
			t.Errorf("%s: got %v; want %q", name, err, c.want)
		}
	}
}

func TestAnUnknownKeeperOffersTheNearestName(t *testing.T) {
	const want = "no Keeper named defalt was given (did you mean default?); " +
		"add --keeper defalt=HOST:PORT, or --server-config FILE"
	_, err := (&Cluster{Keepers: map[string]*keeper.Client{"default": nil}}).Keeper(t.Context(), "defalt")
	if !errors.Is(err, fault.ErrBadInput) || err.Error() != want {
		t.Errorf("got %v; want the bad input %s", err, want)
	}
}

func TestUnlistableSaysWhyAndWhatItWouldTake(t *testing.T) {
	for name, c := range map[string]struct {
		err         error
		why, remedy string
	}{
		"secrets": {&clickhouse.Unrevealed{}, "the server hides the table's secrets, which a listing needs",
			"pass --secrets-from FILE with the table's CREATE statement, or run keepermig on the server's host"},
		"readonly": {&clickhouse.Error{Code: 164}, "our user has readonly = 1, which forbids a listing",
			"use a user with readonly = 2, and GRANT S3, CREATE TEMPORARY TABLE ON *.* (or AZURE)"},
		"grant": {&clickhouse.Error{Code: 497, Grant: "GRANT S3 ON *.* TO u"}, "our user may not list the bucket",
			"have an administrator run: GRANT S3 ON *.* TO u"},
		"storage": {fmt.Errorf("list: %w", &clickhouse.Error{Code: 499, Message: "Access Denied"}),
			"the storage answers: Access Denied",
			"check the table's credentials, the bucket's policy and the network between the server and " +
				"the storage. To give the queue other credentials, use plan alter"},
		"too large": {keeper.ErrTooLarge, keeper.ErrTooLarge.Error(),
			"if Keeper has the memory for such a reply, raise --max-listing"},
		"refusal": {fault.Refuse("Do this", "it is so"), "it is so", "Do this"},
		"other":   {errors.New("no answer"), "no answer", "when the servers answer: keepermig lag"},
	} {
		if why, remedy := Unlistable(c.err); why != c.why || remedy.Text != c.remedy {
			t.Errorf("%s: got %q, %q; want %q, %q", name, why, remedy, c.why, c.remedy)
		}
	}
}
