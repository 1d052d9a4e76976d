package lab

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
)

// ServerConfig is a replica's main config around the given sections. The embedded
// engine's default pool of 2 runs one streaming task at a time, which hides races.
func (c *Cluster) ServerConfig(host, sections string) string {
	return fmt.Sprintf(`<clickhouse>
%s
<macros><replica>%s</replica><shard>s1</shard><place>{database}/{table}</place></macros>
<background_schedule_pool_size>64</background_schedule_pool_size>
<display_secrets_in_show_and_select>%t</display_secrets_in_show_and_select>
<s3><use_environment_credentials>0</use_environment_credentials></s3>
<openSSL><client>
<caConfig>%s</caConfig><certificateFile>%s</certificateFile><privateKeyFile>%s</privateKeyFile>
</client></openSSL>
</clickhouse>
`, sections, host, !c.options.HideSecrets, c.Certs.CA, c.Certs.Cert, c.Certs.Key)
}

// KeeperSections is the part of a server's config that names the cluster's ensembles.
func (c *Cluster) KeeperSections() string {
	var main, auxiliary string
	for _, e := range c.Ensembles {
		if e.Name == "default" {
			main = "<zookeeper>" + e.section() + "</zookeeper>"
		} else {
			auxiliary += "<" + e.Name + ">" + e.section() + "</" + e.Name + ">"
		}
	}
	return main + "\n<auxiliary_zookeepers>" + auxiliary + "</auxiliary_zookeepers>"
}

// writeListenerConfig adds the listeners, the users and the logs to a replica's
// config. Access is checked as strictly as a server can be told to.
func writeListenerConfig(spec ReplicaSpec, users []User, isServer bool) error {
	main, err := os.ReadFile(spec.Config)
	if err != nil {
		return err
	}
	var root struct{ XMLName xml.Name }
	if err := xml.Unmarshal(main, &root); err != nil {
		return err
	}
	var sections string
	if isServer {
		if sections, err = serverSections(spec); err != nil {
			return err
		}
	}
	for _, table := range []string{"metric_log", "query_log", "s3queue_log", "azure_queue_log"} {
		// A clean-up waits for the next flush of query_log.
		flush := 7500
		if table == "query_log" {
			flush = 2000
		}
		sections += fmt.Sprintf("<%s><database>system</database><table>%[1]s</table>"+
			"<flush_interval_milliseconds>%d</flush_interval_milliseconds></%[1]s>\n", table, flush)
	}
	// In a directory of its own, the users' file does not get conf.d merged into it.
	return WriteFiles(spec.Dir, map[string]string{
		"access/users.xml": usersConfig(users, spec.Engine),
		listenersFile: fmt.Sprintf(`<%s>
<listen_host>127.0.0.1</listen_host><tcp_port>%s</tcp_port><http_port>%s</http_port>
<users_config>%s</users_config>
<access_control_improvements>
<table_engines_require_grant>true</table_engines_require_grant>
<select_from_system_db_requires_grant>true</select_from_system_db_requires_grant>
</access_control_improvements>
%s</%[1]s>
`, root.XMLName.Local, portOf(spec.Native), portOf(spec.HTTP), filepath.Join(spec.Dir, "access", "users.xml"),
			sections),
	})
}

// The config files that the lab adds to a replica's own.
const listenersFile, clusterFile = "conf.d/00-listeners.xml", "conf.d/00-cluster.xml"

// serverSections are those that only clickhouse-server needs. A shutdown waits for idle connections,
// since a server that gives up on them exits without shutting its tables down.
func serverSections(spec ReplicaSpec) (string, error) {
	interserver, err := FreeAddr()
	return fmt.Sprintf(`<path>%s/data/</path><access_control_path>%[1]s/data/access/</access_control_path>
<logger><console>1</console><level>warning</level></logger><mlock_executable>false</mlock_executable>
<interserver_http_host>127.0.0.1</interserver_http_host><interserver_http_port>%s</interserver_http_port>
<send_crash_reports><enabled>false</enabled></send_crash_reports>
<shutdown_wait_unfinished>30</shutdown_wait_unfinished>
<asynchronous_metrics_update_period_s>60</asynchronous_metrics_update_period_s>
`, spec.Dir, portOf(interserver)), err
}

// These are what ON CLUSTER takes on the real server. In ShardedClusterName each replica is a shard.
const (
	ClusterName        = "lab"
	ShardedClusterName = "shards"
)

func clusterConfig(replicas []ReplicaSpec) string {
	var members, shards string
	for _, r := range replicas {
		member := "<replica><host>127.0.0.1</host><port>" + portOf(cmp.Or(r.Native, r.HTTP)) + "</port></replica>"
		members, shards = members+member, shards+"<shard>"+member+"</shard>"
	}
	return fmt.Sprintf(`<clickhouse><distributed_ddl><path>/clickhouse/task_queue/ddl</path></distributed_ddl>
<remote_servers><%s><shard>%s</shard></%[1]s><%[3]s>%s</%[3]s></remote_servers></clickhouse>`,
		ClusterName, members, ShardedClusterName, shards)
}
