# Makes and starts a PostgreSQL server in the current folder. postgres.rs sets the variables.
set -eu
: "${programs:?}" "${port:?}" "${user:?}" "${password:?}"

new_key="-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
openssl req -x509 $new_key -subj /CN=test-root -keyout ca.key -out ca.crt
openssl req -x509 $new_key -subj /CN=test-server -keyout server.key -out server.crt \
    -CA ca.crt -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
chmod 600 server.key
echo "$password" >password

# The server refuses to run as root.
as_owner=
if [ "$(id -u)" = 0 ]; then
    chown -R nobody .
    as_owner="setpriv --reuid=nobody --regid=$(id -g nobody) --clear-groups"
fi

# SCRAM takes an unoptimised client a long time for each connection, so only one test asks for it.
$as_owner "$programs/initdb" --pgdata=data --username="$user" --pwfile=password \
    --auth=md5 --encoding=UTF8 --no-locale --no-sync
cat >>data/postgresql.conf <<END
listen_addresses = '127.0.0.1'
port = $port
unix_socket_directories = ''
max_connections = 300
ssl = on
ssl_cert_file = '$PWD/server.crt'
ssl_key_file = '$PWD/server.key'
END

cat >ctl <<END
#!/bin/sh
cd '$PWD' && exec $as_owner '$programs/pg_ctl' --pgdata='$PWD/data' --log=log --silent --timeout=300 "\$@"
END
chmod +x ctl
./ctl start
