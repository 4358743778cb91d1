# shellcheck shell=bash
# For the suites whose server is a Java program. Source it after common.sh.

# from_maven NAME GROUP:ARTIFACT:VERSION...: gathers the jars of the artifacts and of all that they
# need to run, and prints their folder. Put the version in NAME, since a folder is filled only once.
from_maven() {
    local folder="$TOOLS/$1" project="$SCRATCH/maven-$1" coordinates group artifact version
    shift
    command -v java >/dev/null || from_apt default-jre-headless >&2 || return
    if [[ ! -e $folder/complete ]]; then
        command -v mvn >/dev/null || from_apt maven >&2 || return
        mkdir -p "$project"
        {
            echo '<project><modelVersion>4.0.0</modelVersion>'
            echo '<groupId>naysayer</groupId><artifactId>jars</artifactId><version>0</version><dependencies>'
            for coordinates in "$@"; do
                IFS=: read -r group artifact version <<<"$coordinates"
                echo "<dependency><groupId>$group</groupId><artifactId>$artifact</artifactId>"
                echo "<version>$version</version></dependency>"
            done
            echo '</dependencies></project>'
        } >"$project/pom.xml"
        mvn --batch-mode --quiet --file "$project/pom.xml" \
            org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
            -DincludeScope=runtime -DoutputDirectory="$folder" >&2 || return
        touch "$folder/complete"
    fi
    echo "$folder"
}
