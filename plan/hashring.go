package plan

import "github.com/keepermig/keepermig/internal/base/ddl"

// ringCrash is ClickHouse #108977. Its fix came in the same release as SYSTEM PAUSE.
const ringCrash = "Before ClickHouse 26.7 a table with the hash ring crashes its server when it polls behind a fence"

func (t Table) crashesBehindFence() bool {
	create, err := ddl.Parse(t.DDL)
	return err == nil && !t.CanPause && create.UsesHashRing()
}

// survivesFence holds unless some table would keep its hash ring, which a drain
// turns off only with deduplication_v2, and only on the replicas that it reaches.
func survivesFence(job Job) error {
	for _, t := range job.Tables {
		switch {
		case !t.crashesBehindFence():
		case len(job.LeftBehind) > 0:
			return Refuse("Wait until every replica is back", "%s uses the hash ring. %s, as the one left behind would",
				t.FullName(), ringCrash)
		case !t.Deduplicates:
			return Refuse("On every replica, ALTER TABLE ... MODIFY SETTING "+ddl.HashRingSetting+
				" = 0, and turn it on again after the move",
				"%s on %s uses the hash ring. %s", t.FullName(), t.Host, ringCrash)
		}
	}
	return nil
}
