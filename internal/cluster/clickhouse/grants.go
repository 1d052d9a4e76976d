package clickhouse

import (
	"cmp"
	"context"
	"regexp"
	"strings"

	"github.com/google/uuid"

	"github.com/keepermig/keepermig/internal/base/ddl"
)

const showTables = "SHOW TABLES ON *.*"

// grant is the statement that gives our user a privilege.
func (r *Replica) grant(privilege string) string {
	return "GRANT " + privilege + " TO " + ddl.Identifier(cmp.Or(r.options.Auth.Username, "default"))
}

func (r *Replica) granted(ctx context.Context, privilege string) (bool, error) {
	var granted uint8
	err := r.one(ctx, "CHECK GRANT "+privilege, &granted)
	return granted == 1, err
}

// showsAllTables reports whether our user has SHOW TABLES on everything.
func (r *Replica) showsAllTables(ctx context.Context) (bool, error) {
	granted, err := r.granted(ctx, showTables)
	if Code(err) != codeSyntax {
		return granted, err
	}
	// An older server has no CHECK GRANT. So we ask about a database with a random name, which only a global grant can
	// cover.
	var exists uint8
	err = r.one(ctx, "EXISTS TABLE "+ddl.Name(uuid.NewString(), "t"), &exists)
	if Code(err) == codeAccessDenied {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	revoked, err := r.hidesSomeTables(ctx)
	return !revoked, err
}

// hidesSomeTables reports whether part of a global grant has been taken back from our user or its roles.
func (r *Replica) hidesSomeTables(ctx context.Context) (revoked bool, err error) {
	var roles []string
	if err := r.one(ctx, "SELECT enabledRoles()", &roles); err != nil {
		return false, err
	}
	holders := "CURRENT_USER"
	for _, role := range roles {
		holders += ", " + ddl.Identifier(role)
	}
	err = r.each(ctx, "SHOW GRANTS FOR "+holders, func(scan scanner) error {
		var line string
		err := scan(&line)
		revoked = revoked || revokesSight.MatchString(line)
		return err
	})
	return revoked, err
}

var (
	revokesSight = regexp.MustCompile(`^REVOKE .*\b(SHOW|ALL)\b`)
	askedFor     = regexp.MustCompile(`necessary to have (?:the )?grant (.*?)(?:\. \(|: [Ww]hile |\.?$)`)
	onSystem     = regexp.MustCompile(`(?i)^SELECT.* on system\.`)
	onStorage    = regexp.MustCompile(`\b(S3|AZURE)\b`)
)

// grantAskedFor turns the text of a denial into a GRANT, spelled as in the docs.
func (r *Replica) grantAskedFor(message string) string {
	match := askedFor.FindStringSubmatch(message)
	if match == nil {
		return ""
	}
	privilege := match[1]
	switch {
	case onSystem.MatchString(privilege):
		privilege = "SELECT ON system.*"
	case strings.HasPrefix(privilege, "READ ON ") && onStorage.MatchString(privilege):
		privilege = onStorage.FindString(privilege) + " ON *.*"
	case strings.Contains(privilege, " (for "): // a choice of grants, in prose
		return ""
	}
	return r.grant(privilege)
}

// setting is one setting of our user's profile, with what the DSN adds.
type setting struct {
	value string
	// fixed says that our user may not change it.
	fixed bool
}

// profile returns those of the named settings that the server has.
func (r *Replica) profile(ctx context.Context, names ...string) (map[string]setting, error) {
	profile := map[string]setting{}
	err := r.each(ctx, "SELECT name, value, toBool(readonly) FROM system.settings WHERE name IN "+ddl.Strings(names),
		func(scan scanner) error {
			var name string
			var s setting
			err := scan(&name, &s.value, &s.fixed)
			profile[name] = s
			return err
		})
	return profile, err
}
