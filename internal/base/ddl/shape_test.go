package ddl

import (
	"fmt"
	"reflect"
	"slices"
	"testing"
)

func queryOf(t *testing.T, sql string) Query {
	t.Helper()
	q, err := ParseQuery(sql)
	if err != nil {
		t.Fatal(err)
	}
	return q
}

func TestShapeNamesWhatIsInTheWay(t *testing.T) {
	in := Input{Database: "d", Table: "q", Unsteady: []string{"_time"},
		IsAggregate: func(f string) bool { return f == "sum" }}
	for sql, want := range map[string]Shape{
		"SELECT a, limit, `order`, q.a * 2 AS b, * EXCEPT (c) FROM d.q AS q": {},
		"SELECT a FROM d.q LEFT ARRAY JOIN x AS y, z WHERE a IN (1.5, 2)":    {Reshapes: true},
		"WITH now() AS t SELECT toDate(t) AS day, if(a, 1, 2) AS b, _time AS m FROM (SELECT a FROM d.q) AS s " +
			"ORDER BY t": {
			UnsteadyColumns: []string{"t", "day", "m"},
		},
		"SELECT rand() AS r FROM d.q WHERE r > 5": {UnsteadyColumns: []string{"r"},
			UnsteadyRows: "the column r", Reshapes: true},
		"SELECT a FROM d.q UNION ALL SELECT today() FROM d.q": {UnsteadyRows: "today()", Reshapes: true},
		"SELECT cityHash64(*) AS h FROM d.q":                  {UnsteadyRows: "a function of all columns"},
		"SELECT sumIfState(a, b) AS s FROM d.q": {PerBlock: "the aggregate function sumIfState",
			Reshapes: true},
		"SELECT a FROM d.q LIMIT 1 BY a": {PerBlock: "LIMIT", Reshapes: true},
		"SELECT a IN (SELECT b FROM d.q) AS c FROM d.q": {PerBlock: "a second look at its own source",
			Reshapes: true},
		"SELECT dictGet('d.x', 'v', a) AS v FROM d.q": {Lookup: "dictGet()"},
		"SELECT a IN (d.ids) AS v FROM d.q":           {Lookup: "the table d.ids"},
		"SELECT a FROM d.q, d.other":                  {Lookup: "a JOIN"},
	} {
		want.UnsteadyColumns = append([]string{"_time"}, want.UnsteadyColumns...)
		if got := queryOf(t, sql).Shape(in); !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\ngot  %+v\nwant %+v", sql, got, want)
		}
	}
}

func TestCarryingPassesAColumnUp(t *testing.T) {
	for sql, want := range map[string]string{
		"SELECT a FROM d.q WHERE d.q.a": "SELECT a, `p` AS `p_` FROM d.q WHERE d.q.a",
		"SELECT * FROM (SELECT a FROM d.q) AS s": "SELECT *, `p_` AS `p__` FROM (SELECT a, `p` AS " +
			"`p_` FROM d.q) AS s",
		"WITH c AS (SELECT a FROM d.q) SELECT c.a FROM c": "WITH c AS (SELECT a, `p` AS `p_` FROM d.q) SELECT " +
			"c.a, `p_` AS `p__` FROM c",
		"WITH c AS (SELECT a FROM d.q) SELECT a IN (c) FROM c":  "",
		"SELECT a FROM d.other INNER JOIN d.q USING (a)":        "",
		"SELECT (SELECT a FROM d.q) AS b":                       "",
		"SELECT tuple(*) AS t FROM d.q":                         "",
		"SELECT a FROM d.q UNION ALL SELECT a FROM d.something": "",
	} {
		if got, _, ok := queryOf(t, sql).Carrying("d", "q", "p"); ok != (want != "") || (ok && got.String() != want) {
			t.Errorf("%s:\ngot  %s (%t)\nwant %s", sql, got, ok, want)
		}
	}
}

func TestStorageShowsItsKeysAndExpiries(t *testing.T) {
	const head = "CREATE TABLE d.t (`a` Date, `b` UInt8) ENGINE = ReplicatedMergeTree('/p', 'r') PARTITION BY " +
		"toYear(a) ORDER BY b"
	for rest, want := range map[string]string{
		"": "[] true", " TTL a + toIntervalDay(1) TO DISK 'cold', a + toIntervalDay(9) WHERE b = 1 " +
			"SETTINGS x = 1": "[a + toIntervalDay(9)] true",
		" TTL inserted + 1": "[] false", " TTL a GROUP BY b SET a = max(a)": "[] false",
	} {
		s, _ := ParseStorage(head + rest)
		if expiries, ok := s.Expiries([]string{"a", "b"}); fmt.Sprint(expiries, ok) != want ||
			fmt.Sprint(s.EngineArguments()) != "['/p' 'r']" ||
			!slices.Contains(s.KeyNames(), "a") {
			t.Errorf("%s: got %v %t, %v, %v", rest, expiries, ok, s.EngineArguments(), s.KeyNames())
		}
	}
	s, _ := ParseStorage(head + " SETTINGS x = 0, y = 'z' COMMENT 'c'")
	if got := s.PlainMergeTree(Setting{"x",
		"1"}); got != "ENGINE = MergeTree PARTITION BY toYear(a) ORDER BY b SETTINGS x = 1, y = 'z'" {
		t.Error(got)
	}
}
