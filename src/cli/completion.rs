//! Completions: a script for a shell, and answers for kubectl, which asks its plugins at each Tab.

use std::{
    ffi::OsString,
    io::{self, Write},
};

use anyhow::Result;
use clap::{Arg, Command, FromArgMatches};
use clap_complete::engine::{ArgValueCandidates, CompletionCandidate, complete};

use super::target::Place;

pub(super) fn script(shell: clap_complete::Shell, mut command: Command) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "elastic-cluster", &mut script);
    // For bash, clap_complete spells a hyphen in the program's name in two ways, and so finds no subcommand.
    let script = String::from_utf8(script)?.replace("elastic__subcmd__cluster", "elastic__cluster");
    Ok(io::stdout().write_all(script.as_bytes())?)
}

/// Prints what can stand for the last of the `words` after `kubectl ec`, as Cobra does.
pub(super) async fn for_kubectl(words: Vec<OsString>, command: Command) -> Result<()> {
    let line = Vec::from_iter([OsString::new()].into_iter().chain(words));
    let (last, directory) = (line.len() - 1, std::env::current_dir().ok());
    let candidates = |names: Vec<String>| {
        complete(&mut with_names(command.clone(), &names), line.clone(), last, directory.as_deref()).unwrap_or_default()
    };
    // The API server is asked only if a name can stand here, which the word itself would then be offered as.
    let word = line[last].to_string_lossy().into_owned();
    let takes_name = !word.starts_with('-') && candidates(vec![word]).len() > candidates(Vec::new()).len();
    let names = if takes_name { names(&line[..last], command.clone()).await } else { None };
    let mut output = io::stdout();
    for it in candidates(names.unwrap_or_default()).iter().filter(|it| !it.is_hide_set()) {
        writeln!(
            output,
            "{}\t{}",
            it.get_value().display(),
            it.get_help().map(ToString::to_string).unwrap_or_default()
        )?;
    }
    // The shell is to add no file names of its own.
    Ok(writeln!(output, ":4")?)
}

/// Of the clusters in the place that the words so far give.
async fn names(line: &[OsString], command: Command) -> Option<Vec<String>> {
    let matches = command.ignore_errors(true).try_get_matches_from(line).ok()?;
    let innermost = std::iter::successors(Some(&matches), |it| Some(it.subcommand()?.1)).last()?;
    let clusters = Place::from_arg_matches(innermost).ok()?.list(false).await.ok()?;
    Some(clusters.into_iter().map(|it| it.name).collect())
}

fn with_names(command: Command, names: &[String]) -> Command {
    let offer = |argument: Arg| {
        let names = names.to_vec();
        let candidates = ArgValueCandidates::new(move || names.iter().map(CompletionCandidate::new).collect());
        if argument.get_id() == "name" { argument.add(candidates) } else { argument }
    };
    command.mut_args(offer).mut_subcommands(|it| with_names(it, names))
}
