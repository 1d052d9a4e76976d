package s3queue

import "strings"

// ReplicatedEngine is the engine of a database whose replicas all take their DDL from one log.
const ReplicatedEngine = "Replicated"

// Membership is what a server knows of a Replicated database.
type Membership struct {
	// Self is the server's own name in the database.
	Self    MemberName
	Members []Member
	// Total also counts the members in replica groups that the server does not list.
	Total int
}

// Member is one replica of a Replicated database.
type Member struct {
	Name MemberName
	// Active says that the replica has a session with the database's Keeper.
	Active bool
	// Behind counts the entries of the database's DDL log that the replica has yet to run.
	Behind int64
}

// MemberName is a shard's name and a replica's, with a bar between them.
type MemberName string

// Shard is the first part of the name.
func (n MemberName) Shard() string {
	shard, _, _ := strings.Cut(string(n), "|")
	return shard
}
