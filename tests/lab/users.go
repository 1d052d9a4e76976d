package lab

import (
	"fmt"
	"html"
	"maps"
	"slices"
	"strings"
)

// Password is that of every user but the lab's own. Tests look for it in output.
const Password = "lab-p4ss/word"

// User is a ClickHouse user. The embedded engine refuses CREATE USER, so all of
// them are in its config from the start.
type User struct {
	Name string
	// Grants are written as between GRANT and TO.
	Grants []string
	// Settings are the user's profile; Fixed names those that it may not change.
	Settings map[string]string
	Fixed    []string
	// RowFilters holds the condition of a row policy for each table of the database logs.
	RowFilters map[string]string
}

// The users that every replica has, beside the lab's own.
const (
	// Operator has all the grants that the docs list, and is the default.
	Operator = "keepermig"
	// Mover has only those that a plain move needs.
	Mover = "mover"
	// Reader has readonly = 1 and those for reading.
	Reader = "reader"
	// Lister has readonly = 2, and may also list buckets.
	Lister = "lister"

	admin = "default"
)

// The grants of docs/connecting.md, which a test holds equal to these.
var (
	ReadGrants = []string{"SHOW TABLES ON *.*", "SELECT ON system.*"}
	MoveGrants = []string{
		"ALTER SETTINGS, CREATE TABLE, DROP TABLE, SELECT, INSERT ON logs.*",
		"SYSTEM STREAMING ENGINES ON logs.*",
		"TABLE ENGINE ON S3Queue",
	}
	ListGrants    = []string{"S3, CREATE TEMPORARY TABLE ON *.*"}
	VerifyGrants  = []string{"SELECT ON logs.*"}
	StagingGrants = []string{"ALTER DELETE ON logs.*", "TABLE ENGINE ON MergeTree", "TABLE ENGINE ON Distributed",
		"REMOTE ON *.*"}
	CollectionGrants = []string{"NAMED COLLECTION ON logs_bucket"}
)

// variants adds what the docs leave to the reader: the same grant for the scenarios' own databases, whose names
// start with d, and for Azure. It leaves out a grant that the release does not have.
func variants(grant string, engine Engine) []string {
	if strings.Contains(grant, "SYSTEM STREAMING ENGINES") && engine.Before(Engine267) {
		return nil
	}
	databases := "d*.*"
	if engine == Engine248 { // it has no wildcards in names
		databases = "*.*"
	}
	others := strings.NewReplacer("logs.*", databases, "S3Queue", "AzureQueue", "S3", "AZURE")
	return slices.Compact([]string{grant, others.Replace(grant)})
}

func standardUsers() []User {
	return []User{
		{Name: admin, Grants: []string{"ALL ON *.* WITH GRANT OPTION"}},
		{Name: Operator, Grants: slices.Concat(ReadGrants, MoveGrants, ListGrants, CollectionGrants, StagingGrants)},
		{Name: Mover, Grants: slices.Concat(ReadGrants, MoveGrants)},
		{Name: Reader, Grants: ReadGrants, Settings: map[string]string{"readonly": "1"}},
		{
			Name: Lister, Grants: slices.Concat(ReadGrants, ListGrants, CollectionGrants),
			Settings: map[string]string{"readonly": "2"},
		},
	}
}

// passwordOf leaves the lab's own user without one, since the embedded engine logs in as that.
func passwordOf(user string) string {
	if user == admin {
		return ""
	}
	return Password
}

func usersConfig(users []User, engine Engine) string {
	var profiles, accounts strings.Builder
	for _, u := range users {
		fmt.Fprintf(&profiles, "<%s>%s</%[1]s>\n", u.Name, u.profile())
		fmt.Fprintf(&accounts, "<%s><password>%s</password><profile>%[1]s</profile><grants>",
			u.Name, passwordOf(u.Name))
		for _, grant := range u.Grants {
			for _, variant := range variants(grant, engine) {
				if !strings.HasPrefix(variant, "REVOKE ") {
					variant = "GRANT " + variant
				}
				fmt.Fprintf(&accounts, "<query>%s</query>", html.EscapeString(variant))
			}
		}
		accounts.WriteString("</grants><databases><logs>")
		for table, filter := range u.RowFilters {
			fmt.Fprintf(&accounts, "<%s><filter>%s</filter></%[1]s>", table, html.EscapeString(filter))
		}
		fmt.Fprintf(&accounts, "</logs></databases><networks><ip>127.0.0.0/8</ip></networks></%s>\n", u.Name)
	}
	return fmt.Sprintf("<clickhouse><profiles>\n%s</profiles><users>\n%s</users></clickhouse>\n", &profiles, &accounts)
}

func (u User) profile() string {
	var b strings.Builder
	for _, name := range slices.Sorted(maps.Keys(u.Settings)) {
		fmt.Fprintf(&b, "<%s>%s</%[1]s>", name, u.Settings[name])
	}
	b.WriteString("<constraints>")
	for _, name := range u.Fixed {
		fmt.Fprintf(&b, "<%s><const/></%[1]s>", name)
	}
	return b.String() + "</constraints>"
}
