use fastrand::Rng;

use super::updated;

/// Edits a random file, and writes the diff of that edit. Lines are distinct, so it fits one place.
fn case(rng: &mut Rng) -> [String; 3] {
    let (mut old, mut new, mut diff) = (Vec::new(), Vec::new(), String::new());
    let mut in_hunk = false;
    for number in 0..rng.usize(1..30) {
        let start = rng.choice(["", "  ", "\t", "+", "-", "@@ ", "*** ", "語"]).unwrap();
        let line = format!("{start}line {number}{}", rng.choice(["", " "]).unwrap());
        let (removes, adds) = (rng.u8(..5) == 0, number == 0 || rng.u8(..5) == 0);
        let shows = removes || adds || (in_hunk && rng.bool());
        if shows && !in_hunk {
            diff += &old.last().filter(|_| rng.bool()).map_or("@@\n".into(), |line| format!("@@ {line}\n"));
        }
        in_hunk = shows;
        if shows {
            let quoted = if rng.bool() { line.trim() } else { &line };
            diff += &format!("{}{quoted}\n", if removes { '-' } else { ' ' });
        }
        new.extend((!removes).then(|| line.clone()));
        old.push(line);
        if adds {
            diff += &format!("+{start}new {number}\n");
            new.push(format!("{start}new {number}"));
        }
    }
    let bom = rng.choice(["", "\u{feff}"]).unwrap();
    let ending = if old.len() > 1 && rng.bool() { "\r\n" } else { "\n" };
    let last = rng.choice(["", ending]).unwrap();
    let file = |lines: Vec<String>| format!("{bom}{}{last}", lines.join(ending));
    [file(old), diff, file(new)]
}

#[test]
fn the_diff_of_a_random_edit_reproduces_it() {
    for seed in 0..5000 {
        let [old, diff, new] = case(&mut Rng::with_seed(seed));
        assert_eq!(
            updated(&old, &diff).map(|updated| updated.text),
            Ok(new),
            "seed {seed}: {old:?} {diff:?}"
        );
    }
}

#[test]
fn no_jumble_of_diff_lines_panics() {
    let pieces = ["@@", "@@ a", "@@ ", " a", "-a", "+a", "-", "+", "", " é", "-é", "*** End of File"];
    for seed in 0..50_000 {
        let mut rng = Rng::with_seed(seed);
        let diff: Vec<_> = (0..rng.usize(..8)).map(|_| rng.choice(pieces).unwrap()).collect();
        let text = (0..rng.usize(..8)).map(|_| rng.choice(["a", "é", " ", "\n", "\n", "\r\n"]).unwrap());
        _ = updated(&text.collect::<String>(), &diff.join("\n"));
    }
}
